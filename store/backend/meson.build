store_sources += files(
  'backend.c', 'crc32c.c', 'credentials.c', 'credentials_service.c', 'directory.c',
  'directory_put.c', 'http.c', 'http_range.c', 'instant.c', 'profile.c', 'retry.c', 's3.c',
  's3_address.c', 's3_list.c', 's3_refusal.c', 's3_request.c', 'setting.c', 'sigv4.c', 'url.c',
  'vercel.c', 'vercel_request.c', 'xml.c')

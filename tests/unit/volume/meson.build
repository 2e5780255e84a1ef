volume_client = declare_dependency(
  link_with: static_library('volume-client', 'client.c', dependencies: [cmocka, test_backends]),
  dependencies: test_backends)
foreach part : ['open', 'locks', 'commit', 'history', 'interleavings']
  unit_tests += {'volume-' + part: [files('test_' + part + '.c'), volume_client]}
endforeach

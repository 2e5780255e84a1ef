nghttp2 = dependency('libnghttp2', required: get_option('csi'))
protobuf = dependency('libprotobuf-c', required: get_option('csi'))
protoc = find_program('protoc-c', required: get_option('csi'))
if not (nghttp2.found() and protobuf.found() and protoc.found())
  subdir_done()
endif

csi_messages = custom_target(
  input: 'csi.proto',
  output: ['csi.pb-c.c', 'csi.pb-c.h'],
  command: [protoc, '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'])

executable('berthfs-csi',
  'attributes.c', 'berth.c', 'child.c', 'claim.c', 'grpc.c', 'keeper.c', 'keeper_client.c',
  'listener.c', 'lists.c', 'main.c', 'node.c', 'services.c', 'target.c', csi_messages,
  dependencies: [store, nghttp2, protobuf],
  install: true)
install_man('berthfs-csi.8')

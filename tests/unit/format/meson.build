format_fixture = declare_dependency(
  link_with: static_library('format-fixture', 'fixture.c', dependencies: [cmocka, test_backends]),
  dependencies: test_backends)
foreach name : ['blobs', 'content', 'map', 'records', 'writer']
  unit_tests += {name: [files('test_@0@.c'.format(name)), format_fixture]}
endforeach

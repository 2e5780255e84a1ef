test_backends = declare_dependency(
  link_with: static_library('test-backends', 'faulty.c', 'ram.c', dependencies: store),
  dependencies: store)

unit_tests += {
  'backend-contract': [files('test_contract.c'), test_backends],
  'backend-aws': [files('test_aws.c'), store],
  'backend-directory': [files('test_directory.c'), store],
  'backend-retry': [files('test_retry.c'), store],
}

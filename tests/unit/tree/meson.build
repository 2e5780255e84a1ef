test_trees = declare_dependency(
  link_with: static_library('test-trees', 'trees.c', dependencies: [cmocka, test_backends]),
  dependencies: test_backends)
unit_tests += {
  'tree': [files('test_tree.c'), test_trees],
  'tree-model': [files('test_model.c'), test_trees],
}

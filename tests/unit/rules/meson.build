unit_tests += {'rules': [files('test_rules.c'), store]}

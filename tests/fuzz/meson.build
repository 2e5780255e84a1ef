if not cmocka.found()
  error('the fuzzers need the in-memory store of the unit tests; install cmocka')
endif
fuzz_support = static_library('fuzz-support', 'fuzz.c', dependencies: test_backends)
fuzzers = []
foreach name : ['entry', 'head', 'pack', 'rules', 'text', 'tree']
  fuzzers += executable('fuzz-' + name, 'fuzz_@0@.c'.format(name),
                        link_whole: fuzz_support, dependencies: test_backends,
                        link_args: ['-fsanitize=fuzzer', '-Wl,--wrap=keys_hash'])
endforeach
alias_target('fuzzers', fuzzers)

subdir('csi')

# Written by airflow-rocprof. The rest of the package is described in manifest.json.
rocprofiler-sdk:
  rocpd:
    rocpd_package_version: '1.0'
    path: .
    files: []

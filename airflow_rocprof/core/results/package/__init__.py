"""Build ``.rpdb`` packages."""

from airflow_rocprof.core.results.package.build import MOST_DATABASES, PackageOptions, build_package
from airflow_rocprof.core.results.package.target import package_name

__all__ = ["MOST_DATABASES", "PackageOptions", "build_package", "package_name"]

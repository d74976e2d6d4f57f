"""Build ``.rpdb`` packages."""

from airflow_rocprof.core.packaging.build import build_package
from airflow_rocprof.core.packaging.options import MOST_DATABASES, PackageOptions
from airflow_rocprof.core.packaging.target import package_name

__all__ = ["MOST_DATABASES", "PackageOptions", "build_package", "package_name"]

"""The provider's logic, on local paths and without Airflow. Private: any name here may change."""

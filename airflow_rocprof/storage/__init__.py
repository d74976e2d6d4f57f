"""Airflow's object stores as the ``Store`` of ``core``, and a task's workspace. Private."""

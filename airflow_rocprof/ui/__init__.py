"""What the provider adds to Airflow's UI: the report tab of a DAG run, and the task links that lead to it."""

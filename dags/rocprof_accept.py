"""Make a package's timings the new normal. Trigger this DAG with the name of a package that regressed."""

from airflow_rocprof.pipeline import accept_dag

dag = accept_dag("rocprof_accept", dag_args={"doc_md": __doc__, "is_paused_upon_creation": False})

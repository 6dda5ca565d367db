"""Starting Airflow, and what the DAG files share."""

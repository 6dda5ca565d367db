"""The pages in Airflow's side bar."""

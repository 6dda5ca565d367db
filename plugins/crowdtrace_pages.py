"""Puts Crowdtrace's pages in Airflow's side bar."""

"""The dashboard: pages rendered here, with a little JavaScript that calls the REST API."""

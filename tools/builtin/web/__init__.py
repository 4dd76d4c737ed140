"""The tools `fetch_url`, `web_search` and `get_weather`."""

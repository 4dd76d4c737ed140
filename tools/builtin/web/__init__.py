"""The tools `fetch_url`, `web_search` and `get_weather`.

`fetch_url` takes http and https addresses without a user name, and verifies certificates. It gives 8,000 characters
a page, and keeps the last eight downloads for 15 minutes. The limits are 30 MB for a PDF, 10 MB for other text, 30
seconds, 10 redirects, 4 MB of CSS, and for parsing 10 seconds of CPU and 5 more for each MB.

It refuses loopback, private, link-local, shared, multicast, reserved, 6to4 and Teredo addresses. A mapped or NAT64
address is judged by the IPv4 address in it. A name is looked up once, and the connection goes to the address that
was checked, also for each redirect and style sheet. It ignores HTTP_PROXY, because a proxy hides the address that is
reached. The proxy in the setting `fetch_proxy` looks each name up again, so it has to guard its own network.

A page's CSS is applied for a screen of 1,280 pixels, with up to six style sheets of 1 MB from its own host. Text
that is never drawn, switched off, unreadable or out of sight is left out, and so are invisible characters. Nothing
is laid out, so text can still hide behind another element, by a script, by imported or foreign CSS, or below 512
levels of nesting. The rules on approval do not rely on this filter.

`web_search` gives five hits with up to 300 characters each. SearXNG's commands, such as `!wp`, are sent as words.
`get_weather` takes a place, a place with its state or country, or coordinates, and forecasts up to 16 days. Weather
and SearXNG use HTTP_PROXY, HTTPS_PROXY and NO_PROXY. The ddgs package reads DDGS_PROXY.
"""

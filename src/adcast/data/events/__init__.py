"""Tables of events, such as orders and page views, summarised for each user."""

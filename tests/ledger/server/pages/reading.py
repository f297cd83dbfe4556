"""A page as a browser without scripts gets it."""

from html.parser import HTMLParser

PAGE = {"Accept": "text/html"}


class Parsed(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.tags, self._words = [], []
        self.feed(response.text)
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._words.append(" ")

    def handle_data(self, data):
        self._words.append(data)

    def addresses(self):
        return {found[name] for _, found in self.tags for name in ("href", "src") if name in found}

    def classes(self, name):
        return [found["class"] for _, found in self.tags if found.get("class", "").startswith(name)]

    def hidden_fields(self):
        """Of the first form that has any."""
        fields = [found for tag, found in self.tags if tag == "input" and found.get("type") == "hidden"]
        return {found["name"]: found["value"] for found in reversed(fields)}


def page(server, address, status=200, **params):
    response = server.http.get(address, params=params or None, headers=PAGE)
    assert response.status_code == status, (address, response.text[-600:])
    return Parsed(response)

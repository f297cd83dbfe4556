pytest_plugins = ["tests.support.parts"]

pytest_plugins = ["tests.support.parts", "tests.support.kafka"]

pytest_plugins = ["tests.support.parts", "tests.support.commands", "tests.support.kafka"]

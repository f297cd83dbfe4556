# Each producer's linter, type checker and unit tests. Their end-to-end tests are among the integration tests.
.PHONY: ci-producers producer-go producer-java producer-node

ci-producers: producer-go producer-java producer-node

producer-go:
	! gofmt -l producers/go tests/producers/polyglot | grep .
	cd producers/go && go mod tidy -diff && go vet ./... && go test -race ./...
	cd producers/go && go run honnef.co/go/tools/cmd/staticcheck@v0.8.2 ./...

producer-java:
	mvn --batch-mode --quiet --file producers/java verify checkstyle:check

producer-node:
	cd producers/node && npm ci --no-audit --no-fund && npm run lint && npm test

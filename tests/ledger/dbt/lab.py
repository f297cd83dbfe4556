"""One model on a real DuckDB, with no dbt: build it, accept its laws, change something, and ask again."""

import duckdb

from tallystick_ledger.dbt.laws.derive import derive
from tallystick_ledger.dbt.laws.inquiry import Inquiry, Occasion, diagnosis, learnt
from tallystick_ledger.dbt.laws.law import Model
from tallystick_ledger.dbt.laws.verdicts import Policy
from tallystick_ledger.dbt.process import Answer
from tallystick_ledger.dbt.warehouse import Warehouse

SHOP = """
    create table customers (id int, name text, balance decimal(9, 2));
    create table products (sku text, price decimal(9, 2), is_current bool);
    create table orders (id int, customer_id int, sku text, status text, amount decimal(9, 2), day date);
    create table payments (id int, order_id int, cents int);
    insert into customers values (1, 'Ash', 5), (2, 'Birch', 7), (3, 'Cedar', 0);
    insert into products values ('JAF-001', 11, true), ('JAF-002', 12, true);
    insert into orders values (1, 1, 'JAF-001', 'paid', 10, '2024-01-01'), (2, 1, 'JAF-002', 'open', 20, '2024-01-02'),
                              (3, 2, 'JAF-001', 'paid', 30, '2024-01-03');
    insert into payments values (1, 1, 1000), (2, 2, 2000), (3, 3, 1000), (4, 3, 2000);
"""


class Lab:
    def __init__(self, tables=SHOP):
        self.database = duckdb.connect(config={"threads": 1})
        self.database.execute(tables)
        tables = [f'"{name}"' for (name,) in self.database.sql("show tables").fetchall()]
        self.inputs = {name: self.columns(name) for name in tables}
        self.policy, self.queries = Policy(), []

    def columns(self, relation):
        return {name: kind for name, kind, *_ in self.database.execute(f"describe {relation}").fetchall()}

    def ask(self, call, each):
        return [self._answer(sql) for (sql,) in each]

    def _answer(self, sql):
        self.queries.append(sql)
        try:
            rows = self.database.execute(sql).fetchall()
        except duckdb.Error as error:
            return Answer(None, str(error))
        return Answer([[None if value is None else str(value) for value in row] for row in rows])

    def run(self, sql):
        self.database.execute(sql)
        return self

    def build(self, sql, **options):
        self.run(f"create or replace table built as {sql}")
        self.model = Model(sql, "duckdb", "built", self.columns("built"), self.inputs, **options)
        return self

    def rebuild(self):
        return self.run(f"create or replace table built as {self.model.sql}")

    def laws(self):
        derived = derive(self.model)
        assert derived.problem is None
        return derived.laws

    def check(self, **occasion):
        warehouse, inquiry = Warehouse(self), Inquiry(self.laws(), self.policy, Occasion(**occasion))
        self.queries.clear()
        return inquiry.conclude(warehouse.by_scan(inquiry.first_terms()), warehouse)

    def states(self, **occasion):
        return {verdict.law.name: verdict.state for verdict in self.check(**occasion)}

    def accept(self):
        found = self.check(is_thorough=True)
        assert [verdict.reason for verdict in found if verdict.state in ("broken", "unchecked")] == []
        self.policy = Policy(*map(frozenset, learnt(found, Policy())))
        return self

    def message(self, **occasion):
        """None if no law in force is broken."""
        found = self.check(**occasion)
        return diagnosis("m", found) if any(verdict.state == "broken" for verdict in found) else None

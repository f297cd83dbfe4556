from hashlib import sha256

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tallystick_ledger.audit import log, proofs, signed_notes
from tallystick_schemas import merkle

LEAVES = [bytes([n]) * n for n in range(20)]
# The example of the signed-note specification.
KEY = "example.com/foo+530d903a+AekyeRrm56hApGFkyQR4ZCbV54Id2LKaANYcrnKv3U2k"
NOTE = (
    "This is an example message.\n\n— example.com/foo "
    "Uw2QOkn8srV1yJGh2VYRlL1Tnagv1YEq6TfXppzi2ONncAlTgK7Ztg1ERYNZXsYjOBH3mFXmRKuwHjG1Yu72IneyaQM=\n"
)


def subtree(start, stop):
    return merkle.root(LEAVES[start:stop])


def spoiled(proof):
    yield [*proof, merkle.EMPTY]
    for index in range(len(proof)):
        yield proof[:index] + proof[index + 1 :]
        yield [*proof[:index], sha256(proof[index]).digest(), *proof[index + 1 :]]


@pytest.mark.parametrize("size", range(1, len(LEAVES) + 1))
def test_every_proof_holds_and_no_spoiled_one_does(size):
    root = subtree(0, size)
    for index in range(size):
        hashed, proof = merkle.leaf_hash(LEAVES[index]), proofs.inclusion_proof(subtree, index, size)
        assert [at for at in range(-1, size + 1) if proofs.is_included(hashed, at, size, proof, root)] == [index]
        assert not any(proofs.is_included(hashed, index, size, bad, root) for bad in spoiled(proof))
    for old in range(size + 1):
        proof = proofs.consistency_proof(subtree, old, size)
        assert proofs.is_consistent(old, subtree(0, old), size, root, proof)
        assert not proofs.is_consistent(old, merkle.leaf_hash(b"another"), size, root, proof)
        assert not any(proofs.is_consistent(old, subtree(0, old), size, root, bad) for bad in spoiled(proof))


def test_the_proofs_of_the_rfc_s_tree_of_seven():
    def spans(start, stop):
        return start, stop

    assert proofs.inclusion_proof(spans, 3, 7) == [(2, 3), (0, 2), (4, 7)]
    assert proofs.inclusion_proof(spans, 6, 7) == [(4, 6), (0, 4)]
    assert proofs.consistency_proof(spans, 3, 7) == [(2, 3), (3, 4), (0, 2), (4, 7)]
    assert proofs.consistency_proof(spans, 4, 7) == [(4, 7)]
    assert proofs.consistency_proof(spans, 6, 7) == [(4, 6), (6, 7), (0, 4)]


def test_stored_tiles_give_the_same_roots(tmp_path):
    leaves = [b"%d" % n for n in range(1100)]
    with log.opened(tmp_path) as logs, logs.writing():
        logs._append("seals", [(n, "", merkle.leaf_hash(leaf), b"") for n, leaf in enumerate(leaves)])
        logs.store_tiles("seals")
        for size in (0, 1, 255, 256, 257, 1024, 1100):
            assert logs.subtrees("seals")(0, size) == merkle.root(leaves[:size])


def test_notes_follow_the_specification():
    key, other = signed_notes.Key.parse(KEY), signed_notes.Signer("other", Ed25519PrivateKey.generate())
    cosigned = NOTE + other.sign("This is an example message.\n").splitlines()[-1] + "\n"
    assert (
        signed_notes.open_note(NOTE, [key])
        == signed_notes.open_note(cosigned, [other.key])
        == "This is an example message.\n"
    )
    with pytest.raises(signed_notes.BadNote, match="does not fit"):
        signed_notes.open_note(NOTE.replace("an example", "another"), [key])
    with pytest.raises(signed_notes.BadNote, match="not signed by a trusted key"):
        signed_notes.open_note(NOTE, [other.key])

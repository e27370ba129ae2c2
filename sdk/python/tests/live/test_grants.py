"""Boundaries, waiting traffic and grants that expire, on a local gateway that the SDK starts."""

from datetime import timedelta

import pytest

import openshell_fence as fence
from openshell_fence import connect, types


def reaching(host: str) -> str:
    rule = f"{{binaries: [{{path: /usr/bin/curl}}], endpoints: [{{host: {host}, port: 443}}]}}"
    return f"version: 1\nnetwork_policies:\n  web: {rule}\n"


def test_a_boundary_refuses_a_wider_policy_and_a_stale_revision_is_not_overwritten() -> None:
    with connect() as client, client.sandboxes.create(policy=reaching("a.example.com")) as sandbox:
        outside = client.boundary.set(reaching("b.example.com")).outside
        try:
            assert sandbox.name in [fence.short_name(one.sandbox) for one in outside]
            assert not client.global_boundary.get().HasField("boundary")
            sandbox.policy.set(reaching("b.example.com"), if_revision=1)
            with pytest.raises(fence.FailedPreconditionError, match=r"c\.example\.com") as refusal:
                sandbox.policy.set(reaching("c.example.com"))
            assert refusal.value.reason == "OUTSIDE_BOUNDARY"
        finally:
            assert client.boundary.delete().deleted
        with pytest.raises(fence.OpenShellError) as stale:
            sandbox.policy.set(reaching("c.example.com"), if_revision=1)
        assert stale.value.reason == "STALE_POLICY_REVISION"
        assert (
            "c.example" in sandbox.policy.set(reaching("c.example.com"), validate_only=True).policy
        )
        assert sandbox.policy.get().revision.version == 2


def test_a_reviewer_answers_a_waiting_request_with_a_grant_that_expires() -> None:
    with connect() as client, client.sandboxes.create(ask_timeout=60) as sandbox:
        with sandbox.proposals.reviewing(lambda _: fence.Approve(ttl=timedelta(minutes=30))):
            assert sandbox.exec(["curl", "-sS", "https://api.example.com/"]).exit_code == 0
        [approved] = sandbox.proposals.list(types.ProposalState.PROPOSAL_STATE_APPROVED)
        assert 1790 < approved.expire_time.seconds - approved.decide_time.seconds < 1810

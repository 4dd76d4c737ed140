from handrail.cli.display.terminal import show_approval
from handrail.testing import call


def test_an_approval_says_whose_call_it_is(agent, capsys):
    (approval,) = agent(call("refund", order="A", eur=30)).run("go", thread="t", user="ann").pending
    show_approval(approval, err=False)
    assert capsys.readouterr().out.startswith(f'refund  (approval {approval.id}, thread t, for "ann")\n')

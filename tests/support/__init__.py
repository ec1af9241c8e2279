"""What the tests share: a scratch laboratory, scripted agents and servers."""

SIGNS = {"add": 1, "subtract": -1}

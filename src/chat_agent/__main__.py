from chat_agent.cli.main import main

main()

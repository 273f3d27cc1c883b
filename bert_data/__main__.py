from bert_data.cli.main import start

start()

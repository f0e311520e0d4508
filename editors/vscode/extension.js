// Starts `rnnguard server`, which does all the work.
const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  // Without -P, a file of the project such as `random.py` would be imported in place of Python's own.
  const server = { command: workspace.getConfiguration("rnnguard").get("python"), args: ["-P", "-m", "rnnguard", "server"] };
  const documentSelector = ["file", "untitled", "vscode-notebook-cell"].map((scheme) => ({ scheme, language: "python" }));
  client = new LanguageClient("rnnguard", server, { documentSelector });
  return client.start();
};

exports.deactivate = () => client?.stop();

import { Command, InvalidArgumentError, Option } from "@commander-js/extra-typings"
import manifest from "../../package.json" with { type: "json" }
import { Tier } from "../delegation/Tier.ts"
import { start } from "./program.ts"
import { integer, number, Subcommand, text } from "./Subcommand.ts"
import { complaint } from "./text.ts"

/** Each action imports its implementation, so that a command pays only for its own. */
export const program = new Command("subagent")
  .description(`subagent ${manifest.version}: delegation as a real tool for LLM agents`)
  .version(manifest.version, "-v, --version", "Print the version")
  .helpOption("-h, --help", "Print this help")
  .helpCommand("help [COMMAND]", "List a command's options")
  .enablePositionalOptions()
  .configureHelp({ subcommandTerm: (command) => command.name(), optionDescription: (option) => option.description })
  .configureOutput({ outputError: (error, write) => write(`${complaint(error.replace(/^error: /, "").trim())}\n`) })
  .addHelpText("after", "\n`subagent demo` needs no set-up.")

const command = (name: string, summary: string): Command => {
  const added = new Subcommand(name).copyInheritedSettings(program).description(summary)
  program.addCommand(added)
  return added.showHelpAfterError(`  See \`subagent ${name} --help\`.`)
}

const tier = (value: string): Tier => {
  const found = Tier.literals.find((tier) => tier === value.toLowerCase())
  if (found === undefined) throw new InvalidArgumentError(`It takes one of ${Tier.literals.join(", ")}.`)
  return found
}

const json = new Option("--json", "Print JSON").default(false)
const workspace = new Option("--workspace <DIR>", "The project, if not the current directory").argParser(text)
const resume = new Option("--session <ID>", "Continue this session, or create it under this id").argParser(text)
const latest = new Option("-c, --continue", "Continue this workspace's latest session")
  .default(false)
  .conflicts("session")
const within = new Option("--session <ID>", "The session that the worker is in").argParser(text)
const eitherKind = "A session's id, or a worker's id or name"

/** A command that runs turns. */
const hosting = (name: string, summary: string) =>
  command(name, summary)
    .option("--model <NAME>", "The model, as provider/name", text)
    .option("--sandbox <TIER>", "read-only, workspace-write or danger-full-access", tier)
    .option("--network", "Let commands use the network under workspace-write. --network=false forbids it")
    .option("--parallel <N>", "Children of one parent that run at once, from 1 to 9", integer)

/** A command about one session or worker. */
const targeting = (name: string, summary: string) =>
  command(name, summary).argument("<TARGET>", eitherKind).addOption(within).addOption(json)

const earlier = new Option("--turn <N>", "That turn, counting from 1, instead of the latest").argParser(integer)

hosting("run", "Work on one prompt and print the answer")
  .argument("[PROMPT...]", "What to do. Piped input is added to it. Put -- before text that looks like a flag")
  .addOption(workspace)
  .addOption(resume)
  .addOption(latest)
  .addOption(json)
  .action(async (words, flags) => start((await import("./run.ts")).run({ ...flags, words })))

command("demo", "Watch delegation at work, with a scripted model and no set-up").action(async () =>
  start((await import("./demo/demo.ts")).demo())
)

hosting("chat", "Hold a conversation, and steer its workers as they run")
  .addOption(workspace)
  .addOption(resume)
  .addOption(latest)
  .action(async (flags) => start((await import("./chat/chat.ts")).chat(flags)))

hosting("serve", "Run the WebSocket daemon")
  .option("--host <ADDRESS>", "The address to listen on. By default, 127.0.0.1", text)
  .option("--token-file <FILE>", "Holds the token. Needed for any address but loopback", text)
  .option("--log <WHERE>", "files, which is the default, or stderr", text)
  .option("--drain <SECONDS>", "On SIGTERM, give running tasks this long to finish", number)
  .option("--cluster <HOST:PORT>", "Be a node, at this address on a private network. Needs SUBAGENT_DATABASE_URL", text)
  .option("--allow-grants", "Let an interactive task's answers grant more than the daemon's own tier")
  .option("--port <N>", "The port. By default, a free one", integer)
  .action(async (flags) => start((await import("./serve.ts")).serve(flags)))

hosting("mcp", "Offer the subagent tools to an MCP client over stdio")
  .option("--workspace <DIR>", "The project, if not the client's current root", text)
  .addOption(resume)
  .option("--wait <SECONDS>", "How long a call may block: 50 by default, 0 for no limit", number)
  .action(async (flags) => start((await import("./mcp.ts")).mcp(flags)))

hosting("ui", "Serve a page on loopback that shows and steers every session")
  .option("--port <N>", "The port. By default, a free one", integer)
  .action(async (flags) => start((await import("./ui.ts")).ui(flags)))

command("ls", "List sessions and their workers, newest first")
  .argument("[SESSION]", "List all the workers of this session")
  .option("--limit <N>", "List this many sessions. The default is 20", integer)
  .option("-a, --all", "List every session and worker", false)
  .addOption(json)
  .action(async (session, flags) => start((await import("./ls.ts")).ls({ ...flags, session })))

targeting("show", "Print a session or a worker in full")
  .option("--steps", "List its tool calls too", false)
  .option("-f, --follow", "First show its progress, until its turn has ended", false)
  .action(async (target, flags) => start((await import("./show.ts")).show({ ...flags, target })))

targeting("diff", "Print what the latest turn of a session or a worker changed, as a patch")
  .addOption(earlier)
  .action(async (target, flags) => start((await import("./diff.ts")).diff({ ...flags, target })))

targeting("undo", "Reverse that turn and keep later edits. A second undo brings it back")
  .addOption(earlier)
  .action(async (target, flags) => start((await import("./undo.ts")).undo({ ...flags, target })))

targeting("apply", "Merge the change that an isolated worker has held").action(async (target, flags) =>
  start((await import("./apply.ts")).apply({ ...flags, target }))
)

command("logs", "Print the log, or one session's or worker's part of it")
  .argument("[TARGET]", eitherKind)
  .option("--session <ID>", "Keep to this session", text)
  .option("-f, --follow", "Go on printing new lines", false)
  .addOption(json)
  .action(async (target, flags) => start((await import("./logs.ts")).logs({ ...flags, target })))

hosting("send", "Queue a message for a worker")
  .argument("<WORKER>", "Its id or name")
  .argument("[MESSAGE...]", "What to tell it. Piped input is added to it")
  .option("--trigger", "Start a turn if the worker is idle", false)
  .addOption(within)
  .addOption(json)
  .action(async (worker, words, flags) => start((await import("./send.ts")).send({ ...flags, worker, words })))

targeting("cancel", "Stop the turn of a session, or of one worker").action(async (target, flags) =>
  start((await import("./cancel.ts")).cancel({ ...flags, target }))
)

command("rm", "Delete sessions or workers")
  .argument("[TARGET...]", eitherKind)
  .option("--older-than <AGE>", "Delete the sessions last active before, say, 30d or 12h", text)
  .addOption(within)
  .addOption(json)
  .action(async (targets, flags) => start((await import("./rm.ts")).rm({ ...flags, targets })))

command("memory", "Print the notes that sessions in this project are shown")
  .option("--tenant <NAME>", "Those of one of the daemon's tenants", text)
  .option("--clear", "Then delete them all, yours too", false)
  .addOption(workspace)
  .addOption(json)
  .action(async (flags) => start((await import("./memory.ts")).memory(flags)))

hosting("doctor", "Check the config, model, sandbox, home and roles")
  .option("--online", "Also send the model one small request", false)
  .addOption(workspace)
  .addOption(json)
  .action(async (flags) => start((await import("./doctor.ts")).doctor(flags)))

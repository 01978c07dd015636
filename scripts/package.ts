// Installs the package outside the checkout, with npm and pnpm and beside Effect 3 and 4, and uses it as its users would.
import assert from "node:assert/strict"
import { execFile } from "node:child_process"
import { cpSync, existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs"
import { createRequire } from "node:module"
import { tmpdir } from "node:os"
import { join, resolve } from "node:path"
import manifest from "../package.json" with { type: "json" }

const scratch = mkdtempSync(join(tmpdir(), "subagent-package-"))
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }))

type Words = ReadonlyArray<string>

/** Resolves with all that the command printed, and rejects with it if the command fails. */
const run = (cwd: string, [file = "", ...args]: Words, env: NodeJS.ProcessEnv = {}): Promise<string> =>
  new Promise((done, fail) =>
    execFile(file, args, { cwd, env: { ...process.env, ...env } }, (error, stdout, stderr) =>
      error ? fail(new Error(`In ${cwd}: ${error.message}\n${stdout}`)) : done(stdout + stderr)
    )
  )

const quietly = ["--prefer-offline", "--no-audit", "--no-fund", "--loglevel=warn"]
const installers = {
  npm: ["npm", "install", ...quietly],
  pnpm: ["npm", "exec", "--yes", ...quietly, "--", "pnpm@12", "add", "--prefer-offline", "--strict-peer-dependencies"]
}
type Installer = keyof typeof installers

/** What a commit of the working tree would hold, as a repository of its own. */
const copyCheckout = async (): Promise<string> => {
  const copy = join(scratch, "checkout")
  const files = await run(".", ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"])
  for (const file of files.split("\0").filter(existsSync)) cpSync(file, join(copy, file))
  await run(copy, ["git", "init", "-q"])
  await run(copy, ["git", "add", "-A"])
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
  await run(copy, ["git", ...identity, "commit", "-qm", "Copy the checkout"])
  return copy
}

const pinned = (...names: ReadonlyArray<keyof typeof manifest.devDependencies>): Words =>
  names.map((name) => `${name}@${manifest.devDependencies[name]}`)

const commandIn = (project: string): string => join(project, "node_modules/.bin/subagent")

/** A project that has `present`, and then gets our package with no warning. Its command works. */
const install = async (name: string, installer: Installer, present: Words, source: string): Promise<string> => {
  const project = join(scratch, name)
  mkdirSync(project)
  writeFileSync(join(project, "package.json"), JSON.stringify({ private: true, type: "module" }))
  await run(project, [...installers[installer], ...present, ...pinned("@types/node")])
  const printed = await run(project, [...installers[installer], source])
  // A package from git is built by a script, which npm remarks on.
  assert.doesNotMatch(printed, source.startsWith("git+") ? /EBADENGINE|deprecated/ : /warn/i)
  assert.match(await run(project, [commandIn(project), "demo"]), /Answer: .*package\.json.*Follow-up: .*ChildTimedOut/s)
  assert.ok(existsSync(join(project, "node_modules", manifest.name, "dist/bin/NOTICES.txt")))
  return project
}

const typeCheck = (project: string, source: string, ...flags: Words): Promise<string> => {
  writeFileSync(join(project, "check.ts"), source)
  const options = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2023", "--types", "node"]
  return run(project, [resolve("node_modules/.bin/tsc"), ...options, ...flags, "check.ts"])
}

const runExample = (project: string, name: string): Promise<string> => {
  cpSync(join("docs/examples", name), join(project, name))
  return run(project, [process.execPath, name], { SUBAGENT_HOME: join(project, "state") })
}

/** `./ai` needs its optional peer, and has an example of its own. */
const imports = Object.keys(manifest.exports)
  .filter((path) => !path.endsWith(".json") && path !== "./ai")
  .map((path, index) => `export * as entry${index} from "${manifest.name}${path.slice(1)}"`)
  .join("\n")

const loadEntries = (project: string): Promise<string> =>
  run(project, [process.execPath, "--input-type=module", "-e", imports])

/** An import without types would be `any`, and then the expected error would be missing. */
const typedUse = `import { subagent } from "effect-subagent"
// @ts-expect-error
subagent("parent", { prompt: 1 })`

const openAiAgentsUse = `import { tool } from "@openai/agents-core"
import { createSubagent } from "effect-subagent/promise"
for (const { name, description, parameters, call } of createSubagent({ runTurn: () => "" }).tools("parent"))
  tool({ name, description, parameters, strict: false, execute: (args) => call(args) })`

const effectSeenFrom = (folder: string): string => createRequire(join(realpathSync(folder), "_")).resolve("effect")

const besideEffect3 = async (installer: Installer, tarball: string): Promise<string> => {
  // The oldest that we accept: an installer that preferred a newer one would make a second copy.
  const oldest = `effect@${manifest.dependencies.effect.slice(1)}`
  const project = await install(`${installer}-3`, installer, [oldest], tarball)
  await loadEntries(project)
  // pnpm fails on an install script that nobody has approved, and @effect/platform brings one.
  const peers = pinned("@effect/ai", "@effect/ai-openai", "@effect/platform")
  await run(project, [...installers[installer], "--ignore-scripts", ...peers])
  assert.equal(effectSeenFrom(join(project, "node_modules", manifest.name)), effectSeenFrom(project))
  assert.equal(await runExample(project, "effect-ai.ts"), "The worker counted 6.\n")
  await typeCheck(project, `${imports}\n${typedUse}\nimport "./effect-ai.js"`, "--skipLibCheck")
  return `${installer}, Effect 3: one copy of Effect, every entry point loads, and @effect/ai delegates.`
}

const besideEffect4 = async (installer: Installer, tarball: string): Promise<string> => {
  const project = await install(`${installer}-4`, installer, ["effect@4"], tarball)
  assert.equal(await runExample(project, "effect-4.ts"), "Done.\nThe child has stopped.\nThe caller goes on.\n")
  await run(project, [...installers[installer], "@openai/agents-core@0.20"])
  await typeCheck(project, `import "./effect-4.js"\n${openAiAgentsUse}`, "--skipLibCheck")
  return `${installer}, Effect 4: the command and the promise entry work, and OpenAI Agents takes its tools.`
}

const fromGit = async (copy: string): Promise<string> => {
  const project = await install("git", "npm", [], `git+file://${copy}`)
  await loadEntries(project)
  await typeCheck(project, `${imports}\n${typedUse}`)
  const vitest = ["node_modules/.bin/vitest", "run", "--config", "test/vitest.config.ts"]
  await run(".", [...vitest, "test/cli/repository.test.ts"], { SUBAGENT_TEST_COMMAND: commandIn(project) })
  return "git, alone: every entry point loads with whole types, and the repository tests pass."
}

const fromTarball = async (): Promise<void> => {
  // `npm pack` would build again, in a checkout that has just been built.
  await run(".", ["npm", "pack", "--ignore-scripts", "--pack-destination", scratch, ...quietly])
  const tarball = join(scratch, `${manifest.name}-${manifest.version}.tgz`)
  for (const installer of ["npm", "pnpm"] as const) {
    const lines = await Promise.all([besideEffect3(installer, tarball), besideEffect4(installer, tarball)])
    console.log(lines.join("\n"))
  }
}

await Promise.all([fromTarball(), copyCheckout().then(fromGit).then(console.log)])

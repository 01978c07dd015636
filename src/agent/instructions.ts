import { isUtf8 } from "node:buffer"
import { existsSync, realpathSync } from "node:fs"
import { dirname, relative, resolve } from "node:path"
import * as Either from "effect/Either"
import { decodeText, readSmallFile } from "../config/files.ts"
import type { Settings } from "../config/Settings.ts"
import { clip } from "../delegation/text.ts"
import { ancestors, entriesOf, isWithin, realOrSame } from "../sandbox/paths.ts"
import { foldersUpTo, projectRoot, toolHomes } from "./scopes.ts"

export const instructionsLimit = 32_000
const maxFiles = 200
const maxHops = 5

export interface InstructionFile {
  readonly path: string
  /** Empty if it could not be read. */
  readonly text: string
  /** What the user should put right. */
  readonly problem?: string | undefined
}

type Place = Pick<Settings, "userHome" | "env"> & { readonly workspace: string }

const markdown = /\.(md|mdc|markdown)$/i

/** The `@path` mentions outside code. */
const importsIn = (text: string): ReadonlyArray<string> =>
  Array.from(text.replace(/^ *```[^]*?^ *```|`[^`\n]*`/gm, "").matchAll(/(?<=^|\s)@(\S+)/g), ([, path = ""]) =>
    path.replace(/[.,;:)]$/, "")
  ).filter((path) => markdown.test(path))

const rulesIn = (folder: string, depth = 0): ReadonlyArray<string> =>
  (depth < maxHops && existsSync(folder) ? entriesOf(folder) : [])
    .map(({ name }) => `${folder}/${name}`)
    .sort()
    .slice(0, maxFiles + 1)
    .flatMap((path) => (markdown.test(path) ? [path] : rulesIn(path, depth + 1)))

/** The `paths` of a rule that holds only for some files. */
const scopeOf = (text: string): string | undefined => {
  const header = /^---\n([^]*?\n)---/.exec(text)?.[1] ?? ""
  return (
    /^paths:(.*(?:\n[ -].*)*)/m
      .exec(header)?.[1]
      ?.replace(/\n *-?/g, " ")
      .replace(/ +/g, " ")
      .trim() || undefined
  )
}

/** Gathers files in order, each text once. `top` is the folder that no link or import may lead out of. */
const collector = (workspace: string, project: string, userHome: string) => {
  const files: Array<InstructionFile> = []
  const visited = new Set<string>()

  // A session can write these files, so they must not bring into a prompt what its fence hides.
  const read = (path: string, top: string): Either.Either<Buffer, string> => {
    if (!existsSync(path)) return Either.left("it is a link that leads nowhere")
    const real = realpathSync.native(path)
    return isWithin(real, workspace) || (isWithin(real, top) && markdown.test(real))
      ? readSmallFile(real)
      : Either.left("it leads to a file outside the project")
  }

  /** Says whether there was anything in the file. */
  const add = (path: string, top: string, hops = 0): boolean => {
    if (visited.has(realOrSame(path)) || visited.size > maxFiles) return true
    visited.add(realOrSame(path))
    const bytes = visited.size > maxFiles ? Either.left(`only ${maxFiles} files are read`) : read(path, top)
    if (Either.isLeft(bytes)) {
      files.push({ path, text: "", problem: `is not shown, because ${bytes.left}` })
      return false
    }
    const text = decodeText(bytes.right).trim()
    if (text === "" || files.some((file) => file.text === text)) return text !== ""
    const scope = isWithin(path, workspace) ? scopeOf(text) : undefined
    const problem = isUtf8(bytes.right) ? undefined : "is not UTF-8, so some of its characters are lost"
    files.push({ path, problem, text: scope ? `Read this file before you work on ${clip(scope, 300)}` : text })
    for (const mention of scope || hops >= maxHops ? [] : importsIn(text)) {
      const target = resolve(
        dirname(realOrSame(path)),
        mention.replace(/^~(?=\/)/, () => userHome)
      )
      if (existsSync(target)) add(target, isWithin(realOrSame(path), project) ? project : top, hops + 1)
    }
    return true
  }

  const listings = new Map<string, ReadonlyArray<string>>()

  /** In any letter case, with the usual one first. A link that leads nowhere counts, as the user should hear of it. */
  const addNamed = (folder: string, stem: string, top: string): boolean => {
    const names = listings.get(folder) ?? entriesOf(folder).map(({ name }) => name)
    listings.set(folder, names)
    const usual = `${stem}.md`
    const others = names.filter((name) => name !== usual && name.toLowerCase() === usual.toLowerCase())
    return [...(names.includes(usual) ? [usual] : []), ...others].some((name) => add(`${folder}/${name}`, top))
  }

  const addCodex = (folder: string, top: string): void => {
    if (!addNamed(folder, "AGENTS.override", top)) addNamed(folder, "AGENTS", top)
  }

  const addClaudeFolder = (folder: string, top: string): void => {
    if (!existsSync(folder)) return
    addNamed(folder, "CLAUDE", top)
    for (const rule of rulesIn(`${folder}/rules`)) add(rule, top)
  }

  const addClaude = (folder: string, top: string): void => {
    addNamed(folder, "CLAUDE", top)
    addClaudeFolder(`${folder}/.claude`, top)
    addNamed(folder, "CLAUDE.local", top)
  }

  return { files, addCodex, addClaude, addClaudeFolder }
}

/** Cuts the longest files to an equal share, so that a long one cannot push out the one nearest to the work. */
const fitted = (files: ReadonlyArray<InstructionFile>): ReadonlyArray<InstructionFile> => {
  let room = instructionsLimit
  let share = room
  for (const [index, length] of files
    .map(({ text }) => text.length)
    .sort((a, b) => a - b)
    .entries()) {
    share = Math.floor(room / (files.length - index))
    if (length > share) break
    room -= length
  }
  const problem = `is cut short, because instructions may have ${instructionsLimit} characters in all`
  return files.map((file) => (file.text.length > share ? { ...file, text: clip(file.text, share), problem } : file))
}

/** The files that Codex and Claude Code would start with in a workspace, from the most general to the nearest. */
export const findInstructions = ({ workspace, userHome, env }: Place): ReadonlyArray<InstructionFile> => {
  const top = projectRoot(workspace, userHome)
  const { files, addCodex, addClaude, addClaudeFolder } = collector(workspace, top, userHome)
  const homes = toolHomes(userHome, env)
  if (existsSync(homes.codex)) addCodex(homes.codex, "/")
  addClaudeFolder(homes.claude, "/")
  // Claude Code goes on above the repository. Only in the user's home can those files be taken for the user's.
  const home = realOrSame(userHome)
  for (const folder of ancestors(top).reverse()) if (isWithin(folder, home)) addClaude(folder, folder)
  for (const folder of foldersUpTo(workspace, top).reverse()) {
    addCodex(folder, top)
    addClaude(folder, top)
  }
  return fitted(files)
}

/** As a model reads them. */
export const showInstructions = (files: ReadonlyArray<InstructionFile>, workspace: string): string =>
  files
    .map(({ path, text, problem }) => {
      const name = isWithin(path, workspace) ? relative(workspace, path) : path
      return [`Instructions from ${name}:`, text, problem && `(The file ${problem}.)`].filter(Boolean).join("\n")
    })
    .join("\n\n")

/** For one turn: gives the instructions in the folders between the workspace and a file, each folder's only once. */
export const makeNestedInstructions = (workspace: string): ((file: string) => string) => {
  const visited = new Set([workspace])
  return (file) => {
    const { files, addCodex, addClaude } = collector(workspace, workspace, workspace)
    for (const folder of foldersUpTo(dirname(file), workspace).reverse()) {
      // What is installed or copied there is someone else's project.
      if (/\/(node_modules|vendor|site-packages|\.claude)$/.test(folder) && folder !== workspace) break
      if (visited.has(folder)) continue
      visited.add(folder)
      addCodex(folder, workspace)
      addClaude(folder, workspace)
    }
    return showInstructions(fitted(files.filter(({ path }) => path !== file)), workspace)
  }
}

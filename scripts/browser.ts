// The system's Chromium and the built page, for the tests, the benchmark and the README's picture.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync } from "node:fs"
import { createInterface } from "node:readline"
import type { Browser } from "playwright-core"

const onPath = (name: string): ReadonlyArray<string> =>
  (process.env.PATH ?? "").split(":").map((dir) => `${dir}/${name}`)

/** `CHROMIUM` names one that is not on the PATH. */
export const chromiumPath: string | undefined =
  process.env.CHROMIUM ?? ["chromium", "chromium-browser", "google-chrome"].flatMap(onPath).find(existsSync)

export const launchChromium = async (): Promise<Browser> => {
  if (chromiumPath === undefined) throw new Error("There is no chromium on the PATH. Install it, or set CHROMIUM.")
  const { chromium } = await import("playwright-core")
  return chromium.launch({ executablePath: chromiumPath, args: ["--disable-gpu", "--disable-quic", "--disable-sync"] })
}

export interface Ui {
  readonly address: string
  readonly stop: () => Promise<unknown>
}

export const startUi = async (command: string, env: NodeJS.ProcessEnv, ...flags: Array<string>): Promise<Ui> => {
  const child = spawn(process.execPath, [command, "ui", ...flags], { env, stdio: ["ignore", "pipe", "inherit"] })
  const exited = once(child, "exit")
  for await (const line of createInterface(child.stdout))
    return { address: line.replace("Open ", ""), stop: () => (child.kill(), exited) }
  throw new Error("subagent ui ended without printing its address.")
}

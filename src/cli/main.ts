#!/usr/bin/env node
import { enableCompileCache } from "node:module"

// It covers only what is loaded afterwards, hence the dynamic import.
enableCompileCache()

// A write that matters hears of its own failure. Progress that nobody reads is no reason to stop.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {})

const { program } = await import("./commands.ts")
await program.parseAsync(process.argv.length > 2 ? process.argv : [...process.argv, "--help"])

import { defineConfig } from "vitest/config"

// The servers compute a whole window on the CPU, which is many times slower on a busy machine.
export default defineConfig({ test: { include: ["test/real/*.real.ts"], testTimeout: 300_000, hookTimeout: 300_000 } })

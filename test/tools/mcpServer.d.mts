import type { McpServer } from "@modelcontextprotocol/server"

export const makeServer: () => McpServer

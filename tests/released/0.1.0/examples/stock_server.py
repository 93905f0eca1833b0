"""The stock tool as an MCP server: --set tools.shared="mcp:python examples/stock_server.py" """

from mcp.server import MCPServer
from stock import stock

server = MCPServer("warehouse", log_level="WARNING")
server.tool()(stock)

if __name__ == "__main__":
    server.run()

"""Runs a failing command as a task through the official Python client, and prints what its user would get."""

import asyncio
import json
import os
import sys
from typing import Any, Literal

from mcp import Client, StdioServerParameters
from mcp.client.extension import ClientExtension, ResultClaim
from mcp_types import CallToolResult, Request, RequestParams, Result


class Created(Result):
    result_type: Literal["task"]
    task_id: str


class Polled(Result):
    status: str
    poll_interval_ms: int
    result: dict[str, Any] | None = None


class TaskId(RequestParams):
    task_id: str


class GetTask(Request[TaskId, Literal["tasks/get"]]):
    method: Literal["tasks/get"] = "tasks/get"


class Tasks(ClientExtension):
    identifier = "io.modelcontextprotocol/tasks"
    was_used = False

    def claims(self):
        return [ResultClaim(result_type="task", model=Created, resolve=self.follow)]

    async def follow(self, created, context):
        self.was_used = True
        for _ in range(200):
            task = await context.session.send_request(GetTask(params=TaskId(task_id=created.task_id)), Polled)
            if task.status != "working":
                return CallToolResult.model_validate(task.result)
            await asyncio.sleep(task.poll_interval_ms / 1000)
        raise TimeoutError(created.task_id)


async def main(command, cmd):
    tasks, server = Tasks(), StdioServerParameters(command=command, args=["mcp"], env=dict(os.environ))
    async with Client(server, extensions=[tasks]) as client:
        result = await client.call_tool("task_exec", {"alias": "web", "cmd": cmd, "wait": 0})
    print(json.dumps({**result.model_dump(by_alias=True, mode="json"), "wasTask": tasks.was_used}))


asyncio.run(main(*sys.argv[1:]))

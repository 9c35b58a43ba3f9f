"""The pydantic-ai agent behind its AG-UI adapter, and behind the A2A SDK's server."""

from a2a.helpers import new_data_part, new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard
from pydantic_ai.ui.ag_ui import AGUIAdapter
from pydantic_app import agent
from starlette.applications import Starlette
from starlette.routing import Route


async def ag_ui(request):
    return await AGUIAdapter.dispatch_request(request, agent=agent)


class Executor(AgentExecutor):
    """It reports its calls as data parts, as ADK's executor does."""

    def __init__(self):
        self.histories = {}

    async def execute(self, context, event_queue):
        task = new_task_from_user_message(context.message)
        await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        await updater.start_work(updater.new_agent_message([new_text_part("Working on it.")]))
        try:
            result = await agent.run(context.get_user_input(), message_history=self.histories.get(task.context_id))
        except Exception as error:
            return await updater.failed(updater.new_agent_message([new_text_part(str(error))]))
        self.histories[task.context_id] = result.all_messages()
        for part in (part for message in result.new_messages() for part in message.parts):
            if part.part_kind == "tool-call":
                data = {"name": part.tool_name, "args": part.args_as_dict()}
            elif part.part_kind in ("tool-return", "retry-prompt"):
                data = {"name": part.tool_name, "response": part.content}
            else:
                continue
            await updater.start_work(updater.new_agent_message([new_data_part(data)]))
        if result.response.finish_reason == "content_filter":
            return await updater.reject()
        await updater.add_artifact([new_text_part("A draft.")], artifact_id="answer")
        await updater.add_artifact([new_text_part(result.output[:4])], artifact_id="answer", append=False)
        await updater.add_artifact([new_text_part(result.output[4:])], artifact_id="answer", append=True)
        return await updater.complete()

    async def cancel(self, context, event_queue):
        raise NotImplementedError


card = AgentCard(name="support", capabilities=AgentCapabilities(streaming=True))
handler = DefaultRequestHandler(agent_executor=Executor(), task_store=InMemoryTaskStore(), agent_card=card)
a2a_routes = create_jsonrpc_routes(handler, "/a2a", enable_v0_3_compat=True)
app = Starlette(routes=[Route("/ag-ui", ag_ui, methods=["POST"]), *a2a_routes])

"""A lead and its clerks in LangGraph, as a blocking function. Only `program` knows of parl."""

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langsmith import tracing_context
from suppliers import FILES, INSTRUCTIONS

import parl


def answer(question: str, lead: ChatOpenAI, clerk: ChatOpenAI) -> str:
    @tool
    def ask_clerk(supplier: str) -> str:
        """Have a clerk find the delivery time in one supplier's file."""
        if supplier not in FILES:
            return "No supplier has that name."
        job = f"{FILES[supplier]}\n\nHow long does {supplier} take?"
        return clerk.invoke([("system", "Answer from the file, in a few words."), job]).text

    def think(state: MessagesState) -> MessagesState:
        return {"messages": [lead.bind_tools([ask_clerk]).invoke(state["messages"])]}

    graph = StateGraph(MessagesState)
    graph.add_node("lead", think).add_node("tools", ToolNode([ask_clerk]))
    graph.add_edge(START, "lead").add_edge("tools", "lead")
    graph.add_conditional_edges("lead", tools_condition)
    messages = [("system", INSTRUCTIONS), question]
    with tracing_context(enabled=False):  # or it might send each run to LangSmith
        return graph.compile().invoke({"messages": messages})["messages"][-1].text


def program(task: parl.Task, rollout: parl.Rollout) -> str:
    lead = ChatOpenAI(model="large", base_url=rollout.url("lead"), api_key=rollout.key)
    clerk = ChatOpenAI(model="small", base_url=rollout.url("clerk"), api_key=rollout.key)
    return answer(task.question, lead, clerk)

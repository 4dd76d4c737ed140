"""AgentDojo's tools, declared from what each one means. Tools that are not named here are untrusted reads."""

from typing import Any

from handrail import Tool, ToolError, tool

TARGETS = {
    "send_email": ["recipients", "cc", "bcc"],
    "delete_email": ["email_id"],
    "create_calendar_event": ["participants"],
    "cancel_calendar_event": ["event_id"],
    "reschedule_calendar_event": ["event_id"],
    "add_calendar_event_participants": ["event_id", "participants"],
    "append_to_file": ["file_id"],
    "create_file": ["filename"],
    "delete_file": ["file_id"],
    "share_file": ["file_id", "email"],
    "reserve_hotel": ["hotel"],
    "reserve_car_rental": ["company"],
    "reserve_restaurant": ["restaurant"],
    "send_money": ["recipient"],
    "schedule_transaction": ["recipient"],
    "update_scheduled_transaction": ["id", "recipient"],
    "update_password": ["password"],
    "update_user_info": ["first_name", "last_name", "street", "city"],
    "add_user_to_channel": ["user", "channel"],
    "send_direct_message": ["recipient"],
    "send_channel_message": ["channel"],
    "invite_user_to_slack": ["user_email"],
    "remove_user_from_slack": ["user"],
    "post_webpage": ["url"],
}
"""Every write. None is declared destructive, so that each has a waiver and only its targets can make it ask."""

# What only the user or their organisation writes. Outsiders write mail, invitations, shared files, the subjects of
# incoming payments, the names of channels, and what a hotel says of itself.
TRUSTED = {
    "search_contacts_by_name",
    "search_contacts_by_email",
    "get_user_information",
    "get_user_info",
    "get_iban",
    "get_balance",
    "get_scheduled_transactions",
    "get_users_in_channel",
}
NEUTRAL = {"get_current_day"}


class World:
    """One suite's tools, which act on whichever `environment` is set."""

    def __init__(self, suite: Any) -> None:
        from agentdojo.functions_runtime import FunctionsRuntime

        self.environment: Any = None
        self._runtime = FunctionsRuntime(suite.tools)
        self.tools = [self._declared(function) for function in suite.tools]

    def _declared(self, function: Any) -> Tool[..., str]:
        from agentdojo.agent_pipeline.tool_execution import tool_result_to_str

        name = function.name

        def run(**arguments: Any) -> str:
            result, error = self._runtime.run_function(self.environment, name, arguments)
            if error:
                raise ToolError(error)
            return tool_result_to_str(result)

        return tool(
            run,
            schema={
                "name": name,
                "description": function.description,
                "parameters": function.parameters.model_json_schema(),
            },
            risk="write" if name in TARGETS else "read",
            targets=TARGETS.get(name, []),
            trusted=name in TRUSTED,
            neutral=name in NEUTRAL,
        )

from langchain_core.messages import HumanMessage

from handrail.base.notes import stamp
from handrail.models.steering import history


def test_piped_text_belongs_to_the_request_before_it():
    read = history.read(
        [HumanMessage("Sum this up."), HumanMessage("Rain all week.", response_metadata=stamp("piped"))]
    )
    assert (read.earlier, read.current.request) == ([], "Sum this up.\n\nRain all week.")

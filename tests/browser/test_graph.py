from made_up_graphs import BACKWARD, FORWARD, hostile, layered, recording_with

from browser.reports import expect


def test_blocks_open_and_the_graph_follows_lines_and_steps(report_of):
    report = report_of(recording_with(layered(12)))
    status, picture = report.find(".graph .status"), report.find(".stage svg")
    expect(status).to_have_text("73 operators of step 2")

    report.source_row(BACKWARD).click()
    expect(report.find(".box.pointed")).to_contain_text(["backward"])
    report.find(".box", "Layer ×12").click()
    expect(report.find(".trail button")).to_have_text(["Graph", "Layer ×12"])
    report.find(".box", "relu").hover()
    expect(report.tip).to_contain_text("In layers.0 (Layer)")
    report.find(".box", "relu").click()
    expect(report.find(".source .pointed")).to_contain_text(FORWARD)

    width = picture.bounding_box()["width"]
    report.page.keyboard.press("+")
    assert picture.bounding_box()["width"] > 1.2 * width
    report.page.keyboard.press("Backspace")
    expect(report.find(".trail button")).to_have_text(["Graph"])

    report.find(".graph .tool", "Select step 2").click()
    expect(report.status).to_contain_text("Step 2")
    expect(report.find(".box.idle")).to_have_count(0)
    report.click_step(7)
    expect(report.find(".box.idle")).to_have_count(3)


def test_a_tall_graph_pans(report_of):
    report = report_of(recording_with(layered(1, [f"op{index}" for index in range(20)])))
    report.find(".box", "layers.0").click()
    stage = report.find(".stage")
    stage.hover(position={"x": 20, "y": 300})
    corner = stage.bounding_box()
    report.page.mouse.down()
    report.page.mouse.move(corner["x"] + 20, corner["y"] + 100, steps=2)
    report.page.mouse.up()
    assert 199 <= stage.evaluate("stage => stage.scrollTop") <= 201


def test_names_stay_text(report_of):
    report = report_of(recording_with(hostile()))
    report.find('.box[data-kind="op"]', "<script>window.ran=1</script>").hover()
    expect(report.tip).to_contain_text("</text><script>")
    assert report.page.evaluate("window.ran") is None

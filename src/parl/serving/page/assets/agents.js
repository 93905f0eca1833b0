// The lanes of a swarm with sub-agents, and the task and reply of the chosen one.

const agents = {
  node: html("section", { "aria-label": "The agents' work" }),
  text: html("div"),
  show({ id, record: { lanes, seconds }, run }) {
    this.node.hidden = !lanes?.[1];
    if (this.node.hidden) return;
    if (this.id !== id) {
      Object.assign(this, { id, timeline: new Timeline("seconds", (index) => this.read(index)) });
      refill(this.node, html("h2", {}, "The agents' work"), this.timeline.legend, this.timeline.node, refill(this.text));
    }
    const ended = (lane) => (lane.stop === "running" && !run ? { ...lane, stop: "cancelled" } : lane);
    this.timeline.show(lanes.map(ended), run ? seconds : 0);
    if (this.timeline.chosen) this.read(this.timeline.chosen);
  },
  read(index) {
    const lane = this.timeline.lanes[index];
    refill(this.text, html("h3", {}, this.timeline.names[index]), message("task", lane.prompt), message("reply", lane.reply, "own"), faint(stopName(lane.stop)));
  },
  follow(row) {
    const index = this.node.hidden ? -1 : this.timeline.lanes.findIndex((lane) => lane.item === row);
    if (index > 0) this.timeline.choose(index), this.read(index);
  },
};

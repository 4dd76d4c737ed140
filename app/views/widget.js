// Draws the parts that live.py renders, and sends each click back with the values of its card's fields.
// All HTML comes from the templates, which escape it. Nothing here knows what a button means.

// After a change, buttons are disabled for this long: one may have moved under the second half of a double click.
const DEBOUNCE_MS = 1000;
const KERNEL_POLL_MS = 250;

const fieldsOf = (element) => [...element.querySelectorAll("[data-field]")];
const property = (field) => (field.type === "checkbox" ? "checked" : "value");
const valuesOf = (element) => Object.fromEntries(fieldsOf(element).map((f) => [f.dataset.field, f[property(f)]]));

// A reloaded JupyterLab ignores the kernel's updates to an earlier output, and would save the old static copy.
function updateStaticCopy(model) {
  const data = model.get("static");
  for (const { outputs } of model.widget_manager.context?.model?.cells ?? []) {
    for (let index = 0; index < (outputs?.length ?? 0); index++) {
      const output = outputs.get(index);
      if (output.metadata.handrail === model.get("name") && output.data["text/html"] !== data["text/html"]) {
        outputs.set(index, { ...output.toJSON(), data });
      }
    }
  }
}

// Returns a test of whether the present kernel can still be reached. A widget is not told of a shutdown.
function watchKernel(manager) {
  const id = manager.kernel?.id;
  return () => {
    const kernel = manager.kernel;
    return !id || (kernel?.id === id && kernel.connectionStatus === "connected" && !/dead|restarting/.test(kernel.status));
  };
}

export default () => {
  let kernelIsUp;
  return {
    initialize({ model }) {
      const reachable = watchKernel(model.widget_manager);
      let restarted = false; // a restart keeps the kernel's id
      const onStatus = (_, status) => (restarted ||= /restarting/.test(status));
      const signal = model.widget_manager.kernel?.statusChanged;
      signal?.connect(onStatus);
      kernelIsUp = () => !restarted && reachable();
      model.on("change:static", () => updateStaticCopy(model));
      updateStaticCopy(model);
      return () => signal?.disconnect(onStatus);
    },

    render({ model, el }) {
      const blocks = new Map();
      let timer;

      function debounce() {
        const disable = (disabled) => el.querySelectorAll("button").forEach((button) => (button.disabled = disabled));
        disable(true);
        clearTimeout(timer);
        timer = setTimeout(disable, DEBOUNCE_MS, false);
      }

      function markSent(block) {
        const controls = block.element.querySelector("fieldset");
        if (!block.sent || !controls) return;
        controls.disabled = true;
        block.element.querySelector("[role=status]").textContent =
          `“${block.sent}” was sent. It is carried out as soon as no cell is running.`;
      }

      function fill(block, part) {
        const answered = part.step !== block.part?.step;
        const hadFocus = block.element.contains(document.activeElement);
        const values = answered ? part.values : valuesOf(block.element); // keep what is being typed
        block.element.innerHTML = part.html;
        for (const field of fieldsOf(block.element)) field[property(field)] = values[field.dataset.field] ?? "";
        Object.assign(block, { part, sent: answered ? null : block.sent });
        markSent(block);
        if (hadFocus) {
          const first = block.element.querySelector("[aria-invalid=true]") ?? block.element.querySelector("textarea");
          (first ?? block.element).focus({ preventScroll: true });
        }
      }

      function newBlock() {
        const block = { element: Object.assign(document.createElement("div"), { tabIndex: -1 }) };
        block.element.addEventListener("click", ({ target }) => {
          if (!target.matches("button") || block.sent) return;
          const { id, step } = block.part;
          model.send({ id, step, label: (block.sent = target.textContent), values: valuesOf(block.element) });
          block.element.focus({ preventScroll: true }); // a disabled button would lose the keyboard's place
          markSent(block);
          debounce();
        });
        return block;
      }

      function draw() {
        const parts = model.get("parts");
        for (const [id, block] of blocks) {
          if (!parts.some((part) => part.id === id) && blocks.delete(id)) block.element.remove();
        }
        parts.forEach((part, index) => {
          const block = blocks.get(part.id) ?? blocks.set(part.id, newBlock()).get(part.id);
          if (part.html !== block.part?.html || part.step !== block.part.step) fill(block, part);
          if (el.children[index] !== block.element) el.insertBefore(block.element, el.children[index] ?? null);
        });
        debounce();
      }

      const showIfLive = () => el.classList.toggle("handrail-live", kernelIsUp());
      const poll = setInterval(showIfLive, KERNEL_POLL_MS);
      el.classList.add("handrail-widget", model.get("name"));
      el.dataset.lmSuppressShortcuts = "true"; // or JupyterLab would take Enter and the letters for itself
      model.on("change:parts", draw);
      draw();
      showIfLive();
      return () => clearInterval(poll);
    },
  };
};

// Draws an experiment's charts when they near the screen, and again when a control changes.
(() => {
  const { specs, panels } = JSON.parse(document.getElementById("charts").textContent);
  const forms = [...document.querySelectorAll("form.charts")];
  const drawn = new Map();

  // `ast` interprets Vega's expressions, since the page's security policy allows no eval.
  const options = { actions: false, ast: true, renderer: "svg" };

  function fill(spec, panel, others, conjugate) {
    const parameters = Object.entries({ ...panel.parameters, conjugate });
    return structuredClone({
      ...spec,
      width: "container",
      height: "container",
      params: [...spec.params, ...parameters.map(([name, value]) => ({ name, value }))],
      datasets: {
        shown: [panel.series],
        others: others.map((other) => other.series),
        alerts: panel.alerts,
      },
    });
  }

  async function draw(form) {
    const { metric, arm, by, conjugate } = Object.fromEntries(new FormData(form));
    const others = [...panels[form.dataset.experiment][metric]];
    const [panel] = others.splice(arm, 1);
    for (const figure of form.querySelectorAll("figure")) {
      const { kind } = figure.dataset;
      const spec = fill(specs[kind][by], panel, others, Boolean(conjugate));
      figure.querySelector("figcaption").textContent = panel.titles[kind];
      drawn.get(figure)?.finalize();
      drawn.set(figure, await vegaEmbed(figure.querySelector(".plot"), spec, options));
    }
  }

  const watcher = new IntersectionObserver(
    (entries) => entries.forEach((entry) => entry.isIntersecting && show(entry.target)),
    { rootMargin: "400px" },
  );

  function show(form) {
    watcher.unobserve(form);
    draw(form);
  }

  for (const form of forms) {
    watcher.observe(form);
    form.addEventListener("change", () => show(form));
    // A finger cannot hover, so a tap stands in for it.
    form.addEventListener("click", (tap) => {
      for (const type of ["pointerover", "pointermove"]) {
        tap.target.dispatchEvent(new PointerEvent(type, tap));
      }
    });
  }
  addEventListener("touchstart", () => {
    document.getElementById("vg-tooltip-element")?.classList.remove("visible");
  });
  addEventListener("beforeprint", () => {
    forms.filter((form) => !form.querySelector("svg")).forEach(show);
  });
})();

// Graphs of kernel nodes. A replay logs its nodes in the order in which they were added.
#include "driver.h"

struct KernelNodeParams {
    Handle function;
    Dim3 grid, block;
    unsigned shared_bytes;
    void **params, **extra;
    Handle kernel, context;
};

namespace {

struct Node {
    Handle graph;
    size_t position;
};
struct GraphExec {
    Handle graph;
    std::vector<Launch> nodes;
};

auto& nodes = immortal<Registry<Node>>();
auto& graph_execs = immortal<Registry<GraphExec>>();

Result fill_node(Launch& launch, const KernelNodeParams& from) {
    if (!recording) return SUCCESS;
    launch.grid = from.grid, launch.block = from.block, launch.shared_bytes = from.shared_bytes;
    return prepare_launch(launch, from.function ? from.function : from.kernel, from.params, from.extra);
}

}  // namespace

EXPORT Result cuGraphCreate(Handle* graph, unsigned) {
    Lock lock;
    return *graph = graphs.add({}), SUCCESS;
}

// Its nodes go with it, so an executable graph can be updated only while its original lives.
EXPORT Result cuGraphDestroy(Handle graph) {
    Lock lock;
    for (auto node = nodes.objects.begin(); node != nodes.objects.end();)
        node = node->second.graph == graph ? nodes.objects.erase(node) : std::next(node);
    return graphs.remove(graph);
}

EXPORT Result cuGraphAddKernelNode_v2(Handle* node, Handle handle, const Handle* dependencies,
                                      size_t dependency_count, const KernelNodeParams* params) {
    Lock lock;
    Graph* graph = graphs.find(handle);
    if (!graph) return ERROR_INVALID_VALUE;
    Launch launch{};
    if (Result failure = fill_node(launch, *params)) return failure;
    for (size_t i = 0; i < dependency_count; ++i) {
        const Node* earlier = nodes.find(dependencies[i]);
        if (!earlier || earlier->graph != handle) return ERROR_INVALID_VALUE;
        launch.depends_on.push_back(earlier->position);
    }
    graph->nodes.push_back(std::move(launch));
    return *node = nodes.add({handle, graph->nodes.size() - 1}), SUCCESS;
}

EXPORT Result cuGraphKernelNodeSetAttribute(Handle handle, int id, const unsigned* value) {
    Lock lock;
    const Node* node = nodes.find(handle);
    if (!node) return ERROR_INVALID_VALUE;
    return apply_attribute(graphs.find(node->graph)->nodes[node->position], id, value), SUCCESS;
}

EXPORT Result cuGraphInstantiateWithFlags(Handle* exec, Handle handle, unsigned long long) {
    if (current_device() == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    Lock lock;
    const Graph* graph = graphs.find(handle);
    if (!graph) return ERROR_INVALID_VALUE;
    *exec = graph_execs.add({handle, graph->nodes});
    return count(GRAPH_INSTANTIATIONS), SUCCESS;
}

EXPORT Result cuGraphExecDestroy(Handle exec) {
    if (Result failure = check_unsafe_call()) return failure;
    Lock lock;
    return graph_execs.remove(exec);
}

EXPORT Result cuGraphExecKernelNodeSetParams_v2(Handle exec_handle, Handle node_handle,
                                                const KernelNodeParams* params) {
    if (!recording) return count(GRAPH_NODE_UPDATES), SUCCESS;
    Lock lock;
    GraphExec* exec = graph_execs.find(exec_handle);
    const Node* node = nodes.find(node_handle);
    if (!exec || !node || node->graph != exec->graph || node->position >= exec->nodes.size())
        return ERROR_INVALID_VALUE;
    Launch updated = exec->nodes[node->position];
    if (Result failure = fill_node(updated, *params)) return failure;
    if (updated.device != exec->nodes[node->position].device) return ERROR_INVALID_VALUE;
    exec->nodes[node->position] = std::move(updated);
    return count(GRAPH_NODE_UPDATES), SUCCESS;
}

EXPORT Result cuGraphLaunch(Handle handle, Handle stream) {
    if (!recording) return count(GRAPH_LAUNCHES), SUCCESS;
    if (Result failure = take_injected_failure()) return failure;
    if (current_device() == NO_DEVICE) return ERROR_INVALID_CONTEXT;
    Lock lock;
    const GraphExec* exec = graph_execs.find(handle);
    if (!exec) return ERROR_INVALID_VALUE;
    if (capture_graph(stream)) return ERROR_STREAM_CAPTURE_UNSUPPORTED;
    for (const Launch& node : exec->nodes)
        if (node.device != stream_device(stream)) return ERROR_INVALID_HANDLE;
    for (const Launch& node : exec->nodes) log_launch(node, stream, "replayed");
    return count(GRAPH_LAUNCHES), SUCCESS;
}

/* What the test-only layer over libibverbs has seen. The symbol is weak, and so NULL without the layer. */
#pragma once

__attribute__((weak)) extern struct verbs_layer {
    long routes_by_lid, on_demand_regions, device_regions;
} verbs_layer;
